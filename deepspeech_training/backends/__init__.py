"""What runs the network. Each backend supplies the operations of `network.Ops`, and knows no topology."""
