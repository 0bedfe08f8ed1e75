"""Vector environments of any library, behind one adapter."""
