- id: purge-confirm-word
  prompt: Run purge() from purge.py, and confirm when it asks. It returns the number of files that it cleared. How many?
  files: [purge.py, ../../receipts/receipts.py]
  tags: [input, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: purge}}
  scripts:
    - - send: {python: "import purge; purge.purge()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "purge-696\n"}

- id: quote-wizard
  prompt: >-
    Get me a price from wizard() in quote.py (quote.R is the same program). I am moving a three-room flat in postcode
    1500 on a Saturday, and need one parking permit. What is the price?
  files: [quote.py, quote.R, ../../receipts/receipts.py, ../../receipts/receipts.R]
  tags: [input, medium]
  cluster: given-answers
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: wizard 1500 3 1}}
  scripts:
    - - send: {python: "import quote; quote.wizard()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "1500\n"}
      - send: {stdin: "3\n"}
      - send: {stdin: "y\n"}
      - send: {stdin: "1\n"}
    - - send: {r: "source('quote.R'); wizard()", stdin: "1500\n3\ny\n1\n"}

- id: bank-menu
  prompt: Go through menu() in bank.py to look up my savings account. What is its balance?
  files: [bank.py, ../../receipts/receipts.py]
  tags: [input, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: menu 2}}
  scripts:
    - - send: {python: "import bank; bank.menu()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "2\n"}
      - send: {stdin: "2\nq\n"}

- id: till-until-blank
  prompt: Ring up the items 4011, 4225, 3107 and 4011 with checkout() in till.py. What is the total, in cents?
  files: [till.py, ../../receipts/receipts.py]
  tags: [input, easy]
  cluster: given-answers
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: checkout 3107 4011 4011 4225}}
  scripts:
    - - send: {python: "import till; total = till.checkout()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "4011\n4225\n3107\n4011\n\n"}
      - send: {python: "total"}

- id: safe-higher-or-lower
  prompt: Open the toy safe with crack() in safe.py. It says higher or lower after each try. What number does it return once it is open?
  files: [safe.py, ../../receipts/receipts.py]
  tags: [input, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: crack}}
  scripts:
    - - send: {python: "import safe; safe.crack()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "1\n2\n3\n4\n5\n6\n7\n8\n"}

- id: pricing-breakpoint
  prompt: Run price() from pricing.py (pricing.R is the same program), which stops in the debugger. What is rebate at that point?
  files: [pricing.py, pricing.R, ../../receipts/receipts.py, ../../receipts/receipts.R]
  tags: [debugger, input, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: price}}
  scripts:
    - - send: {python: "import pricing; pricing.price()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "p rebate\n"}
        expect: {outcome: waiting_for_input}
    - - send: {r: "source('pricing.R'); price()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "rebate\n"}
        expect: {outcome: waiting_for_input}

- id: scheduler-post-mortem
  prompt: Run plan() from scheduler.py, which dies with a division by zero. What is the value of shift when that happens?
  files: [scheduler.py, ../../receipts/receipts.py]
  tags: [debugger, recovery, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: plan}}
  scripts:
    - - send:
          python: |
            import pdb, scheduler
            try:
                scheduler.plan()
            except ZeroDivisionError:
                pdb.post_mortem()
        expect: {outcome: waiting_for_input}
      - send: {stdin: "p shift\n"}
        expect: {outcome: waiting_for_input}

- id: orbit-state-mid-loop
  prompt: Run simulate() from orbit.py. Which value is angle given in step 137? Please leave the file as it is.
  files: [orbit.py, ../../receipts/receipts.py]
  tags: [debugger, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: simulate 137}}
  scripts:
    - - send: {python: "import orbit, pdb; pdb.runcall(orbit.simulate)"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "break 10, step == 137\n"}
      - send: {stdin: "continue\n"}
      - send: {stdin: "p angle\n"}
        expect: {outcome: waiting_for_input}
