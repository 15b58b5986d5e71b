"""The pulses that a scan was really acquired with, where nobody states them, and the doubt that is left."""
