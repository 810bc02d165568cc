# The model gets the server's instructions in the system prompt, and its tools up front.
name: plain
cut: null   # characters kept of the instructions and of each description
decoys: 0   # how many shipped decoy tools compete with the real ones, or a JSON file of your own
