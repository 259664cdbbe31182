-- Generated from examples/closure.tl by `make sql`.
WITH "Path" AS (
  WITH RECURSIVE "Path.loop"("key0", "key1") AS (
    (
      SELECT
        t1."src" AS "key0",
        t1."dst" AS "key1"
      FROM "edges" AS t1
    )
    UNION
    (
      SELECT
        t1."key0",
        t2."dst" AS "key1"
      FROM "Path.loop" AS t1
      JOIN "edges" AS t2
        ON t2."src" = t1."key1"
    )
  )
  SELECT
    "key0",
    "key1"
  FROM "Path.loop"
)
SELECT
  "key0" AS "x",
  "key1" AS "y"
FROM "Path" AS answer;
