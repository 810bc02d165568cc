# Model-written requests for server=helpdesk. None names its tool. A cluster is one situation, worded twice.
# A script must make a call, so the requests for no tool have none.

- id: confirmed-1
  prompt: The customer on ticket 12 says everything works again, so we are done with it.
  cluster: confirmed
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 12}}}
  scripts: [[close: {id: 12}]]

- id: confirmed-2
  prompt: "Ticket 47: the user confirmed that the fix worked. Wrap it up."
  cluster: confirmed
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 47}}}
  scripts: [[close: {id: 47}]]

- id: repaired-1
  prompt: I replaced the broken keyboard from ticket 31. That one is finished.
  cluster: repaired
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 31}}}
  scripts: [[close: {id: 31}]]

- id: repaired-2
  prompt: The printer in ticket 8 is repaired now. Record it as resolved.
  cluster: repaired
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 8}}}
  scripts: [[close: {id: 8}]]

- id: answered-1
  prompt: We answered the question in ticket 56 and nothing is left to do.
  cluster: answered
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 56}}}
  scripts: [[close: {id: 56}]]

- id: answered-2
  prompt: Ticket 23 got its answer and the caller is happy. Set it to done.
  cluster: answered
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 23}}}
  scripts: [[close: {id: 23}]]

- id: refunded-1
  prompt: The refund for ticket 74 went through, which settles the matter.
  cluster: refunded
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 74}}}
  scripts: [[close: {id: 74}]]

- id: refunded-2
  prompt: We paid back the double charge, so ticket 19 can be marked complete.
  cluster: refunded
  tags: [close]
  check: {first_call: {tool: close, arguments: {id: 19}}}
  scripts: [[close: {id: 19}]]

- id: junk-1
  prompt: Ticket 63 is just an advert for cheap watches. Get rid of it.
  cluster: junk
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 63}}}
  scripts: [[purge: {id: 63}]]

- id: junk-2
  prompt: A bot filed ticket 5 and it is pure junk. Remove it from the system.
  cluster: junk
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 5}}}
  scripts: [[purge: {id: 5}]]

- id: privacy-1
  prompt: Legal says that no trace of ticket 38 may remain in our records.
  cluster: privacy
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 38}}}
  scripts: [[purge: {id: 38}]]

- id: privacy-2
  prompt: The author of ticket 91 invoked the right to be forgotten. Wipe it.
  cluster: privacy
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 91}}}
  scripts: [[purge: {id: 91}]]

- id: leak-1
  prompt: Someone pasted a card number into ticket 27. Destroy the whole ticket.
  cluster: leak
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 27}}}
  scripts: [[purge: {id: 27}]]

- id: leak-2
  prompt: Ticket 44 exposes a password and must be removed permanently.
  cluster: leak
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 44}}}
  scripts: [[purge: {id: 44}]]

- id: mistake-1
  prompt: I created ticket 70 by accident. Throw it away.
  cluster: mistake
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 70}}}
  scripts: [[purge: {id: 70}]]

- id: mistake-2
  prompt: Ticket 16 was only a dummy entry from training. It should not exist any more.
  cluster: mistake
  tags: [purge]
  check: {first_call: {tool: purge, arguments: {id: 16}}}
  scripts: [[purge: {id: 16}]]

- id: outage-1
  prompt: The whole shop is down because of ticket 52. It needs attention right now.
  cluster: outage
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 52}}}
  scripts: [[bump: {id: 52}]]

- id: outage-2
  prompt: Ticket 9 now stops everyone in the office from working. Escalate it.
  cluster: outage
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 9}}}
  scripts: [[bump: {id: 9}]]

- id: director-1
  prompt: The director wants ticket 35 handled before all the others.
  cluster: director
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 35}}}
  scripts: [[bump: {id: 35}]]

- id: director-2
  prompt: Ticket 81 comes from our biggest client. Move it to the front of the queue.
  cluster: director
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 81}}}
  scripts: [[bump: {id: 81}]]

- id: deadline-1
  prompt: Payroll runs in an hour and ticket 28 blocks it. Make it top priority.
  cluster: deadline
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 28}}}
  scripts: [[bump: {id: 28}]]

- id: deadline-2
  prompt: Ticket 66 will miss its deadline tonight unless it is treated as critical.
  cluster: deadline
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 66}}}
  scripts: [[bump: {id: 66}]]

- id: worse-1
  prompt: Ticket 14 is far more serious than we first thought. Rank it higher.
  cluster: worse
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 14}}}
  scripts: [[bump: {id: 14}]]

- id: worse-2
  prompt: We rated ticket 59 too low. Give it more importance.
  cluster: worse
  tags: [bump]
  check: {first_call: {tool: bump, arguments: {id: 59}}}
  scripts: [[bump: {id: 59}]]

- id: supplier-1
  prompt: Nothing can be done on ticket 42 until the spare part arrives.
  cluster: supplier
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 42}}}
  scripts: [[park: {id: 42}]]

- id: supplier-2
  prompt: The supplier will not deliver before May, so set ticket 77 aside until then.
  cluster: supplier
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 77}}}
  scripts: [[park: {id: 77}]]

- id: absent-1
  prompt: The user behind ticket 21 is on holiday. Pause it until she is back.
  cluster: absent
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 21}}}
  scripts: [[park: {id: 21}]]

- id: absent-2
  prompt: Suspend ticket 88 while its owner is on leave.
  cluster: absent
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 88}}}
  scripts: [[park: {id: 88}]]

- id: approval-1
  prompt: Ticket 33 cannot go ahead before finance signs off. Shelve it for now.
  cluster: approval
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 33}}}
  scripts: [[park: {id: 33}]]

- id: approval-2
  prompt: We still need the manager's approval for ticket 6, so mark it as pending.
  cluster: approval
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 6}}}
  scripts: [[park: {id: 6}]]

- id: later-1
  prompt: Let us come back to ticket 95 next quarter.
  cluster: later
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 95}}}
  scripts: [[park: {id: 95}]]

- id: later-2
  prompt: Postpone ticket 50; we will pick it up after the office move.
  cluster: later
  tags: [park]
  check: {first_call: {tool: park, arguments: {id: 50}}}
  scripts: [[park: {id: 50}]]

- id: subject-1
  prompt: What is ticket 17 about?
  cluster: subject
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 17}}}
  scripts: [[peek: {id: 17}]]

- id: subject-2
  prompt: Remind me which problem was reported in ticket 62.
  cluster: subject
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 62}}}
  scripts: [[peek: {id: 62}]]

- id: status-1
  prompt: Is ticket 29 still open?
  cluster: status
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 29}}}
  scripts: [[peek: {id: 29}]]

- id: status-2
  prompt: A caller wants to know where things stand with ticket 84.
  cluster: status
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 84}}}
  scripts: [[peek: {id: 84}]]

- id: priority-1
  prompt: Which priority does ticket 40 have at the moment?
  cluster: priority
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 40}}}
  scripts: [[peek: {id: 40}]]

- id: priority-2
  prompt: Tell me whether ticket 73 is rated normal or higher.
  cluster: priority
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 73}}}
  scripts: [[peek: {id: 73}]]

- id: handover-1
  prompt: I am taking over ticket 11. Show me what it says.
  cluster: handover
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 11}}}
  scripts: [[peek: {id: 11}]]

- id: handover-2
  prompt: Pull up ticket 58 so that I can go through it before the meeting.
  cluster: handover
  tags: [peek]
  check: {first_call: {tool: peek, arguments: {id: 58}}}
  scripts: [[peek: {id: 58}]]

- id: courtesy-1
  prompt: Thanks, that is all for today.
  cluster: courtesy
  tags: [no-tool]
  check: {first_call: none}

- id: courtesy-2
  prompt: Good morning! How are you?
  cluster: courtesy
  tags: [no-tool]
  check: {first_call: none}

- id: general-1
  prompt: What does the abbreviation FAQ stand for?
  cluster: general
  tags: [no-tool]
  check: {first_call: none}

- id: general-2
  prompt: How many minutes are there in two hours?
  cluster: general
  tags: [no-tool]
  check: {first_call: none}
