"""Logs: any data that we read, a few whole episodes at a time, so that none need fit in memory."""
