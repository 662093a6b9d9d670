"""What holds of every kernel: frozen draws, instruction sets, memory and threads."""
