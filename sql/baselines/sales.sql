WITH good AS (
    SELECT id, region FROM customers
    WHERE id IN (SELECT customer FROM sales GROUP BY customer HAVING sum(amount) > 500)
        AND NOT EXISTS (FROM returns WHERE returns.customer = customers.id)
)
SELECT region, category, sum(amount)::BIGINT AS value
FROM sales JOIN good ON good.id = sales.customer JOIN products ON products.id = sales.product
GROUP BY region, category
