"""The section that sets two prototype models side by side."""
