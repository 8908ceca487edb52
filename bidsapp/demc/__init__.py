"""Deep embedded multimodal clustering."""
