"""What an administrator sees and does. The console, its API and the commands all call this."""
