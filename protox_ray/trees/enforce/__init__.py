"""Trees that keep rules, by shielding (Alshiekh et al., 2018). Read `shield.py` first."""
