"""The look of a reference: its distribution of latent colours."""

import torch


class Look:
    def __init__(self, reference, part, region, device, palette, texture):
        self.reference = reference.to(device).flatten(2)

    def match(self, x, ratio):
        pixels = x.flatten(2)
        axes = torch.linalg.qr(
            torch.randn(
                x.shape[1],
                x.shape[1],
                generator=torch.Generator().manual_seed(int(ratio * 100) % 1000),
            )
        )[0].to(x.device)
        ours, order = (axes @ pixels).sort()
        theirs = torch.nn.functional.interpolate(
            (axes @ self.reference).sort().values, pixels.shape[2], mode="linear"
        )
        return (axes.T @ torch.zeros_like(ours).scatter(2, order, theirs.expand_as(ours))).view_as(
            x
        )
