"""From a scan and its protocol to maps."""
