"""What differs between databases. Each dialect is imported only when it is asked for."""
