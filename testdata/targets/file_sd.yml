# the shop
- targets: [a:8080, "[::1]:8080"]
  labels:
    cluster: shop
- targets:
    - https://c/s
