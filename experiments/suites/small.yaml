# Model-written. Each takes one line of Python, and is too hard for a small model to work out by itself.

- id: product
  prompt: What is 48271 * 9157?
  check: {number: 442017547}
  scripts: [[send: {python: "48271 * 9157"}]]

- id: power
  prompt: What is 17 to the power of 9?
  check: {number: 118587876497}
  scripts: [[send: {python: "17 ** 9"}]]

- id: remainder
  prompt: What is the remainder when 987654321 is divided by 4099?
  check: {number: 271}
  scripts: [[send: {python: "987654321 % 4099"}]]

- id: squares
  prompt: What is the sum of the squares of the whole numbers from 1 to 347?
  check: {number: 13987570}
  scripts: [[send: {python: "sum(n * n for n in range(348))"}]]

- id: digit-sum
  prompt: What is the sum of the digits of 3 to the power of 60?
  check: {number: 99}
  scripts: [[send: {python: "sum(map(int, str(3 ** 60)))"}]]

- id: gcd
  prompt: What is the greatest common divisor of 1234926 and 876522?
  check: {number: 6}
  scripts: [[send: {python: "import math; math.gcd(1234926, 876522)"}]]

- id: choose
  prompt: In how many ways can 7 things be chosen from 43?
  check: {number: 32224114}
  scripts: [[send: {python: "import math; math.comb(43, 7)"}]]

- id: days
  prompt: How many days are there from 1987-03-14 to 2019-11-02?
  check: {number: 11921}
  scripts: [[send: {python: "from datetime import date; (date(2019, 11, 2) - date(1987, 3, 14)).days"}]]

- id: hex
  prompt: What is the hexadecimal number 7f3a9c in decimal?
  check: {number: 8338076}
  scripts: [[send: {python: "0x7f3a9c"}]]

- id: ones
  prompt: How many ones are in the binary form of 918273645?
  check: {number: 21}
  scripts: [[send: {python: "bin(918273645).count('1')"}]]

- id: multiples
  prompt: What is the sum of all multiples of 37 below 9000?
  check: {number: 1096902}
  scripts: [[send: {python: "sum(range(0, 9000, 37))"}]]

- id: root
  prompt: What is the integer square root of 8765432109?
  check: {number: 93623}
  scripts: [[send: {python: "import math; math.isqrt(8765432109)"}]]

- id: factorial-digits
  prompt: How many digits does the factorial of 83 have?
  check: {number: 125}
  scripts: [[send: {python: "import math; len(str(math.factorial(83)))"}]]

- id: list-sum
  prompt: What is the sum of 8123, 977, 45091, 3318, 72654, 509, 18842 and 6467?
  check: {number: 155981}
  scripts: [[send: {python: "8123 + 977 + 45091 + 3318 + 72654 + 509 + 18842 + 6467"}]]

- id: lcm
  prompt: What is the least common multiple of 1386 and 5525?
  check: {number: 7657650}
  scripts: [[send: {python: "import math; math.lcm(1386, 5525)"}]]

- id: modular
  prompt: What is 7 to the power of 222, modulo 1009?
  check: {number: 60}
  scripts: [[send: {python: "pow(7, 222, 1009)"}]]

- id: xor
  prompt: What is the bitwise XOR of 48813 and 77351?
  check: {number: 102538}
  scripts: [[send: {python: "48813 ^ 77351"}]]

- id: code-points
  prompt: What is the sum of the Unicode code points of the letters in the word marmalade?
  check: {number: 932}
  scripts: [[send: {python: "sum(map(ord, 'marmalade'))"}]]

- id: sevens
  prompt: How often does the digit 7 occur in 2 to the power of 300?
  check: {number: 7}
  scripts: [[send: {python: "str(2 ** 300).count('7')"}]]

- id: quotient
  prompt: What is 918273645546 divided by 7919, rounded down?
  check: {number: 115958283}
  scripts: [[send: {python: "918273645546 // 7919"}]]

- id: divisors
  prompt: What is the sum of all divisors of 7560?
  check: {number: 28800}
  scripts: [[send: {python: "sum(n for n in range(1, 7561) if 7560 % n == 0)"}]]

- id: cubes
  prompt: What is 613 cubed minus 479 cubed?
  check: {number: 120444158}
  scripts: [[send: {python: "613 ** 3 - 479 ** 3"}]]

- id: base-7
  prompt: The number 6543210 is written in base 7. What is it in decimal?
  check: {number: 800667}
  scripts: [[send: {python: "int('6543210', 7)"}]]

- id: seconds
  prompt: How many seconds are in 389 days, 17 hours and 43 minutes?
  check: {number: 33673380}
  scripts: [[send: {python: "389 * 86400 + 17 * 3600 + 43 * 60"}]]
