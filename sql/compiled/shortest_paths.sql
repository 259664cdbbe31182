-- Generated from examples/shortest_paths.tl by `make sql`.
WITH "Dist" AS (
  WITH RECURSIVE "Dist.loop"("key0", "key1", "value2", "rounds", "work") USING KEY ("key0", "key1", MIN("value2"), ARG_MIN(rounds, "value2"), ARG_MIN(work, "value2")) AS (
    (
      SELECT
        *,
        0,
        CAST(0 AS BIGINT)
      FROM (
        SELECT
          t1."src" AS "key0",
          t1."dst" AS "key1",
          t1."length" AS "value2"
        FROM "edges" AS t1
        WHERE
          t1."length" IS NOT NULL
      ) AS seeds
    )
    UNION
    (
      SELECT
        *
      FROM (
        SELECT
          t2."key0",
          t1."dst" AS "key1",
          CAST(t2."value2" + t1."length" AS BIGINT) AS "value2"
        FROM "edges" AS t1
        JOIN "Dist.loop" AS t2
          ON t2."key1" = t1."src"
        WHERE
          t1."length" IS NOT NULL
      ) AS found
      CROSS JOIN (
        SELECT
          CASE
            WHEN MAX(rounds) >= 200000 OR MAX(work) >= 1000000000
            THEN ERROR(
              'the recursion of `Dist` reaches no fixpoint: its values still improve after 200,000 rounds or 1,000,000,000 changes'
            )
            ELSE MAX(rounds) + 1
          END,
          MAX(work) + SUM(1)
        FROM "Dist.loop"
      )
    )
  )
  SELECT
    "key0",
    "key1",
    "value2"
  FROM "Dist.loop"
)
SELECT
  "key0" AS "x",
  "key1" AS "y",
  "value2" AS "value"
FROM "Dist" AS answer;
