"""Labelled pictures and reports, painted with QtGui, on screen or off."""
