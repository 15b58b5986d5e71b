"""ISMRMRD, the format that scanners' raw data is converted to."""
