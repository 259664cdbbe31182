-- Generated from examples/sales.tl by `make sql`.
WITH "Spend" AS (
  SELECT
    t1."customer" AS "c",
    CAST(SUM(t1."amount") AS BIGINT) AS "value"
  FROM "sales" AS t1
  WHERE
    t1."amount" IS NOT NULL
  GROUP BY
    1
), "Good" AS (
  SELECT DISTINCT
    t1."id" AS "c",
    t1."region" AS "r"
  FROM "customers" AS t1
  JOIN "Spend" AS t2
    ON t2."c" = t1."id"
  WHERE
    t2."value" > 500
    AND NOT EXISTS(
      SELECT
        1
      FROM "returns" AS t3
      WHERE
        t3."customer" = t1."id"
    )
), "Revenue" AS (
  SELECT
    t2."r",
    t3."category" AS "k",
    CAST(SUM(t1."amount") AS BIGINT) AS "value"
  FROM "sales" AS t1
  JOIN "Good" AS t2
    ON t2."c" = t1."customer"
  JOIN "products" AS t3
    ON t3."id" = t1."product"
  WHERE
    t1."amount" IS NOT NULL
  GROUP BY
    1,
    2
)
SELECT
  "r" AS "region",
  "k" AS "category",
  "value"
FROM "Revenue" AS answer;
