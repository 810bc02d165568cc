# The model gets the tools up front, but not the server's instructions.
name: tools_only
cut: null   # characters kept of the instructions and of each description
decoys: 0   # how many shipped decoy tools compete with the real ones, or a JSON file of your own
