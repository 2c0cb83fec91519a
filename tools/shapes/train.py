"""Train the UNet on a CPU: python -m tools.shapes.train latents.pt MINUTES shapes.safetensors

The network is Stable Diffusion 1.5's UNet, 64 channels wide and three levels deep, under the same
parameter names and noise schedule. Cross-attention is reduced to a bag of words, which
checkpoint.py turns back into ordinary cross-attention weights.
"""

import math
import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .training import fit
from .world import WORDS, random_scene

WIDTH, HEADS, BATCH = 64, 8, 48
ALPHA_BAR = torch.cumprod(1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2, 0)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def conv(channels_in: int, channels_out: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels_in, channels_out, 3, stride, 1)


class ResBlock(nn.Module):
    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.in_layers = nn.Sequential(nn.GroupNorm(32, c_in), nn.SiLU(), conv(c_in, c_out))
        self.emb_layers = nn.Sequential(nn.SiLU(), nn.Linear(4 * WIDTH, c_out))
        self.out_layers = nn.Sequential(
            nn.GroupNorm(32, c_out), nn.SiLU(), nn.Identity(), zeroed(conv(c_out, c_out))
        )
        self.skip_connection = nn.Identity() if c_in == c_out else nn.Conv2d(c_in, c_out, 1)

    def forward(self, x: Tensor, emb: Tensor, words: Tensor) -> Tensor:
        h = self.in_layers(x) + self.emb_layers(emb)[..., None, None]
        return self.skip_connection(x) + self.out_layers(h)


class TransformerBlock(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.norm1, self.norm3 = nn.LayerNorm(c), nn.LayerNorm(c)
        self.attn1 = nn.ModuleDict({f"to_{n}": nn.Linear(c, c, bias=False) for n in "qkv"})
        self.attn1["to_out"] = nn.Sequential(nn.Linear(c, c))
        self.words = nn.Linear(len(WORDS), c, bias=False)
        nn.init.normal_(self.words.weight, std=0.3)
        gated = nn.ModuleDict({"proj": nn.Linear(c, 8 * c)})
        self.ff = nn.ModuleDict({"net": nn.ModuleList([gated, nn.Identity(), nn.Linear(4 * c, c)])})

    def forward(self, x: Tensor, words: Tensor) -> Tensor:
        h = self.norm1(x)
        q, k, v = (
            self.attn1[f"to_{n}"](h).unflatten(2, (HEADS, -1)).transpose(1, 2) for n in "qkv"
        )
        h = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x + self.attn1["to_out"](h) + self.words(words)[:, None]
        h, gate = self.get_submodule("ff.net.0.proj")(self.norm3(x)).chunk(2, -1)
        return x + self.get_submodule("ff.net.2")(h * F.gelu(gate))


class Transformer(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, c, eps=1e-6)
        self.proj_in, self.proj_out = nn.Conv2d(c, c, 1), zeroed(nn.Conv2d(c, c, 1))
        self.transformer_blocks = nn.ModuleList([TransformerBlock(c)])

    def forward(self, x: Tensor, emb: Tensor, words: Tensor) -> Tensor:
        tokens = self.proj_in(self.norm(x)).movedim(1, 3).flatten(1, 2)
        tokens = self.transformer_blocks[0](tokens, words)
        return x + self.proj_out(tokens.unflatten(1, x.shape[2:]).movedim(3, 1))


class Down(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.op = conv(c, c, stride=2)

    def forward(self, x: Tensor, emb: Tensor, words: Tensor) -> Tensor:
        return self.op(x)


class Up(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.conv = conv(c, c)

    def forward(self, x: Tensor, emb: Tensor, words: Tensor) -> Tensor:
        return self.conv(F.interpolate(x, scale_factor=2))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        a, b = WIDTH, 2 * WIDTH
        self.time_embed = nn.Sequential(nn.Linear(a, 4 * a), nn.SiLU(), nn.Linear(4 * a, 4 * a))
        encoder: list[list[nn.Module]] = [
            [conv(4, a)],
            [ResBlock(a, a)],
            [Down(a)],
            [ResBlock(a, b), Transformer(b)],
            [Down(b)],
            [ResBlock(b, b), Transformer(b)],
        ]
        decoder: list[list[nn.Module]] = [
            [ResBlock(b + b, b), Transformer(b)],
            [ResBlock(b + b, b), Transformer(b), Up(b)],
            [ResBlock(b + b, b), Transformer(b)],
            [ResBlock(b + a, b), Transformer(b), Up(b)],
            [ResBlock(b + a, a)],
            [ResBlock(a + a, a)],
        ]
        self.input_blocks = nn.ModuleList(map(nn.ModuleList, encoder))
        self.middle_block = nn.ModuleList([ResBlock(b, b)])
        self.output_blocks = nn.ModuleList(map(nn.ModuleList, decoder))
        self.out = nn.Sequential(nn.GroupNorm(32, a), nn.SiLU(), zeroed(conv(a, 4)))

    def forward(self, x: Tensor, t: Tensor, words: Tensor) -> Tensor:
        """Predicted noise. `words` is (batch, len(WORDS)), 1 for each word in the prompt."""
        angles = t[:, None] * torch.exp(-math.log(1e4) * torch.arange(WIDTH // 2) / (WIDTH // 2))
        emb = self.time_embed(torch.cat([angles.cos(), angles.sin()], 1))

        def run(block: nn.Module, h: Tensor) -> Tensor:
            for layer in block.children():
                h = layer(h, emb, words)
            return h

        skips = [self.get_submodule("input_blocks.0.0")(x)]
        for block in self.input_blocks[1:]:
            skips.append(run(block, skips[-1]))
        h = run(self.middle_block, skips[-1])
        for block in self.output_blocks:
            h = run(block, torch.cat([h, skips.pop()], 1))
        return self.out(h)


def bag_of_words(prompt: str) -> Tensor:
    return torch.tensor([float(word in prompt) for word in WORDS])


def denoising_loss(unet: Callable[..., Tensor], latents: Tensor, words: Tensor) -> Tensor:
    """Noise error, weighted up at high noise where a small network would neglect layout."""
    t = ((torch.arange(BATCH) + torch.rand(BATCH)) * 1000 / BATCH).long().clamp(max=999)
    alpha_bar, noise = ALPHA_BAR[t].view(-1, 1, 1, 1), torch.randn_like(latents)
    noisy = alpha_bar.sqrt() * latents + (1 - alpha_bar).sqrt() * noise
    kept = (torch.rand_like(words) > 0.15) & (torch.rand(BATCH, 1) > 0.12)
    with torch.autocast("cpu", torch.bfloat16):
        predicted = unet(
            noisy.contiguous(memory_format=torch.channels_last), t.float(), words * kept
        )
    return ((predicted.float() - noise) ** 2 / alpha_bar.clamp(min=1 / 40)).mean()


def main(latents_path: str, minutes: float, weights_path: str) -> None:
    torch.manual_seed(0)
    latents = torch.load(latents_path)
    words = torch.stack([bag_of_words(random_scene(i).prompt) for i in range(len(latents))])
    unet = UNet().to(memory_format=torch.channels_last)
    hidden = [p for p in unet.parameters() if p.ndim > 1 and min(p.shape[:2]) >= WIDTH]
    others = [p for p in unet.parameters() if not any(p is h for h in hidden)]

    def as_matrix(p: Tensor) -> Tensor:  # Muon takes matrices only; this view shares memory
        return p.movedim(1, -1).view(len(p), -1)

    matrices = [as_matrix(p.data) for p in hidden]
    optimizers = [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    compiled = torch.compile(unet)

    def share_gradients(*_: object) -> None:
        for matrix, p in zip(matrices, hidden, strict=True):
            assert p.grad is not None
            matrix.grad = p.grad.movedim(1, -1).reshape(matrix.shape)

    def loss_at(_: float) -> Tensor:
        batch = torch.randint(len(latents), (BATCH,))
        return denoising_loss(compiled, latents[batch], words[batch])

    optimizers[0].register_step_pre_hook(share_gradients)
    denoising_loss(compiled, latents[:BATCH], words[:BATCH]).backward()  # compiles
    fit(unet, optimizers, loss_at, 2e-3, minutes, weights_path)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3])
