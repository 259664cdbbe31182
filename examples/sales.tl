# Revenue by region and category, from the customers who spend much and have returned nothing.
# Tables: sales(customer, product, amount), customers(id, region), products(id, category), returns(customer).
Spend[c] = a :- sales(customer: c, amount: a)
Good(c, r) :- customers(c, r), Spend[c] > 500, not returns(c)
Revenue[r, k] = a :- sales(c, p, a), Good(c, r), products(p, k)

Revenue[region, category]?
