# The server as it comes.
{}
