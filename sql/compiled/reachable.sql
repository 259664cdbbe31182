-- Generated from examples/reachable.tl by `make sql`.
WITH "Path.wanted" AS (
  SELECT
    CAST(1 AS BIGINT) AS "x0"
), "Path.via" AS (
  WITH RECURSIVE "Path.via.loop"("key0", "key1") AS (
    (
      SELECT
        t1."x0" AS "key0",
        t1."x0" AS "key1"
      FROM "Path.wanted" AS t1
    )
    UNION
    (
      SELECT
        t1."key0",
        t2."dst" AS "key1"
      FROM "Path.via.loop" AS t1
      JOIN "edges" AS t2
        ON t2."src" IS NOT DISTINCT FROM t1."key1"
      WHERE
        NOT t2."dst" IS NULL
    )
  )
  SELECT
    "key0",
    "key1"
  FROM "Path.via.loop"
), "Path" AS (
  SELECT DISTINCT
    t1."key0" AS "start",
    t2."dst" AS "y"
  FROM "Path.via" AS t1
  JOIN "edges" AS t2
    ON t2."src" IS NOT DISTINCT FROM t1."key1"
), "?" AS (
  SELECT
    t1."y"
  FROM "Path" AS t1
  WHERE
    t1."start" = 1
)
SELECT
  "y"
FROM "?" AS answer;
