"""The learned codec of 3GPP's study (TR 38.843): a transformer on subband eigenvectors, with a quantised code."""

from tap_lab.baselines.transformer.codec import Transformer, eigenvectors
from tap_lab.baselines.transformer.network import Network
from tap_lab.baselines.transformer.training import Training

__all__ = ["Network", "Training", "Transformer", "eigenvectors"]
