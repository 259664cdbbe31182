-- Generated from examples/distances.tl by `make sql`.
WITH "Dist" AS (
  WITH RECURSIVE "Dist.loop"("key0", "value1", "rounds", "work") USING KEY ("key0", MIN("value1"), ARG_MIN(rounds, "value1"), ARG_MIN(work, "value1")) AS (
    (
      SELECT
        *,
        0,
        CAST(0 AS BIGINT)
      FROM (
        SELECT
          CAST(0 AS BIGINT) AS "key0",
          CAST(0 AS BIGINT) AS "value1"
      ) AS seeds
    )
    UNION
    (
      SELECT
        *
      FROM (
        SELECT
          t1."dst" AS "key0",
          CAST(t2."value1" + t1."length" AS BIGINT) AS "value1"
        FROM "edges" AS t1
        JOIN "Dist.loop" AS t2
          ON t2."key0" = t1."src"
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
    "value1"
  FROM "Dist.loop"
)
SELECT
  "key0" AS "x",
  "value1" AS "value"
FROM "Dist" AS answer;
