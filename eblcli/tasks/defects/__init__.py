"""Learns from good pictures alone, and finds what is unusual in a new one."""
