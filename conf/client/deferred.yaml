# The model first sees only a summary of the instructions, and must search for a tool before it may call it.
name: deferred
summary: 250  # characters shown of the instructions' first line
cut: null   # characters kept of the instructions and of each description
decoys: 0   # how many shipped decoy tools compete with the real ones, or a JSON file of your own
