"""Pretrained models that write transcripts. Only this package imports PyTorch."""
