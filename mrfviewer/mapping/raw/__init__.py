"""From a case of raw k-space to a case of images, with the error of their reconstruction."""
