"""What commands may touch: one policy, an adapter per mechanism, a proxy, and approvals."""
