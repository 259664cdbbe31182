-- Generated from examples/same_generation.tl by `make sql`.
WITH "Same" AS (
  WITH RECURSIVE "Same.loop"("key0", "key1") AS (
    (
      SELECT
        t1."dst" AS "key0",
        t2."dst" AS "key1"
      FROM "edges" AS t1
      JOIN "edges" AS t2
        ON t2."src" = t1."src"
      WHERE
        t1."dst" <> t2."dst"
    )
    UNION
    (
      SELECT
        t1."dst" AS "key0",
        t3."dst" AS "key1"
      FROM "edges" AS t1
      JOIN "Same.loop" AS t2
        ON t2."key0" = t1."src"
      JOIN "edges" AS t3
        ON t3."src" = t2."key1"
    )
  )
  SELECT
    "key0",
    "key1"
  FROM "Same.loop"
)
SELECT
  "key0" AS "x",
  "key1" AS "y"
FROM "Same" AS answer;
