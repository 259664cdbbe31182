-- Generated from examples/reachable.tl by `make sql`.
WITH "Path.wanted" AS (
  SELECT
    CAST(1 AS BIGINT) AS "x0"
), "Path" AS (
  WITH RECURSIVE "Path.loop"("key0", "key1") AS (
    (
      SELECT
        t1."x0" AS "key0",
        t2."dst" AS "key1"
      FROM "Path.wanted" AS t1
      JOIN "edges" AS t2
        ON t2."src" IS NOT DISTINCT FROM t1."x0"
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
), "?" AS (
  SELECT
    t1."key1" AS "y"
  FROM "Path" AS t1
  WHERE
    t1."key0" = 1
)
SELECT
  "y"
FROM "?" AS answer;
