"""The methods, by their command-line names. Each is imported when it is first asked for."""

from importlib import import_module
from typing import Any

# name: (module, class)
METHODS = {
    "auto": ("auto", "Auto"),
    "dmd": ("dmd", "DMD"),
    "optdmd": ("optdmd", "OptDMD"),
    "edmd": ("edmd", "EDMD"),
    "kedmd": ("kedmd", "KernelEDMD"),
    "resdmd": ("resdmd", "ResDMD"),
    "mpedmd": ("mpedmd", "MpEDMD"),
    "hankel": ("hankel", "HankelDMD"),
    "havok": ("havok", "HAVOK"),
    "convolutional": ("convolutional", "Convolutional"),
    "fourier": ("fourier", "Fourier"),
    "spod": ("spod", "SPOD"),
    "lkis": ("learned.lkis", "LKIS"),
    "deep-koopman": ("learned.deep_koopman", "DeepKoopman"),
    "deep-havok": ("learned.deep_havok", "DeepHAVOK"),
}


def method_class(name: str) -> Any:
    module, class_name = METHODS[name]
    return getattr(import_module(f"{__name__}.{module}"), class_name)
