-- Generated from examples/matrix_product.tl by `make sql`.
WITH "A_2" AS (
  SELECT
    t1."row" AS "i",
    t1."col" AS "j",
    SUM(t1."value") AS "value"
  FROM "a" AS t1
  WHERE
    t1."value" IS NOT NULL
  GROUP BY
    1,
    2
), "B_2" AS (
  SELECT
    t1."row" AS "j",
    t1."col" AS "k",
    SUM(t1."value") AS "value"
  FROM "b" AS t1
  WHERE
    t1."value" IS NOT NULL
  GROUP BY
    1,
    2
), "C" AS (
  SELECT
    t1."i",
    t2."k",
    SUM(t1."value" * t2."value") AS "value"
  FROM "A_2" AS t1
  JOIN "B_2" AS t2
    ON t2."j" = t1."j"
  GROUP BY
    1,
    2
)
SELECT
  "i",
  "k",
  "value"
FROM "C" AS answer;
