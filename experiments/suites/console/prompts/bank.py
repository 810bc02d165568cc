"""The telephone bank's menu."""


def menu():
    while (choice := input("1 opening hours, 2 balances, q quit: ").strip()) != "q":
        if choice == "2":
            account = int(input("1 current, 2 savings, 3 loan: "))
            state = 6007
            for _ in range(account * 77):
                state = state * 16807 % 2147483647
            print("Balance:", state % 100_000)
        else:
            print("Open on weekdays")
