"""Work over several scans."""
