"""What a protocol can tell, and protocols that tell more in the same time."""
