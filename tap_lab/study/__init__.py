"""`tap-csi study`: CSI compression as 3GPP's TR 38.843 measures it."""
