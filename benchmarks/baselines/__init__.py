"""What the ProtoX paper measures itself against: behaviour cloning, VIPER and GAIfO."""
