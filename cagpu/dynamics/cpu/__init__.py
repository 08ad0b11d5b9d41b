"""The fused kernel for CPUs. One byte lane of a vector is one image."""

from cagpu.dynamics.cpu.work import count_changes, pack

__all__ = ["count_changes", "pack"]
