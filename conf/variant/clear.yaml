# For server=helpdesk: each description says what the tool does, and when to use it.
overrides:
  close: {description: Mark a ticket as solved. Use when the problem is fixed.}
  purge: {description: Delete a ticket for good. Use for spam or data that must be erased.}
  bump: {description: Raise a ticket's priority. Use when it is urgent.}
  park: {description: Put a ticket on hold. Use when it has to wait.}
  peek: {description: Read a ticket's details. Use to answer questions about it.}
