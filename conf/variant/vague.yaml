# For server=helpdesk: only the names tell the tools apart.
overrides:
  close: {description: Ticket operation.}
  purge: {description: Ticket operation.}
  bump: {description: Ticket operation.}
  park: {description: Ticket operation.}
  peek: {description: Ticket operation.}
