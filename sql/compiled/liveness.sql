-- Generated from examples/liveness.tl by `make sql`.
WITH "Live" AS (
  WITH RECURSIVE "Live.loop"("key0", "key1") AS (
    (
      SELECT
        t1."var" AS "key0",
        t1."point" AS "key1"
      FROM "var_used_at" AS t1
    )
    UNION
    (
      SELECT
        t1."key0",
        t2."point1" AS "key1"
      FROM "Live.loop" AS t1
      JOIN "cfg_edge" AS t2
        ON t2."point2" = t1."key1"
      WHERE
        NOT EXISTS(
          SELECT
            1
          FROM "var_defined_at" AS t3
          WHERE
            t3."var" = t1."key0" AND t3."point" = t2."point1"
        )
    )
  )
  SELECT
    "key0",
    "key1"
  FROM "Live.loop"
)
SELECT
  "key0" AS "v",
  "key1" AS "p"
FROM "Live" AS answer;
