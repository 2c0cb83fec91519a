"""One module for each kind of node. The folders hold what they share."""

from comfy_api.latest import ComfyExtension, io

from .alignment import AlignmentGuidance
from .files import LoadTrajectory, SaveTrajectory
from .injection import ConvInjectionPatch
from .inversion import DDIMInversion, DDPMInversion
from .look import LookGuidance
from .preview import BandPreview
from .restore import Restore
from .substitution import BandSubstitute, LowFreqAdaINSampler
from .translate import Translate


class FrequencyExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            Translate,
            Restore,
            DDIMInversion,
            DDPMInversion,
            BandSubstitute,
            LowFreqAdaINSampler,
            AlignmentGuidance,
            ConvInjectionPatch,
            LookGuidance,
            BandPreview,
            SaveTrajectory,
            LoadTrajectory,
        ]
