-- DuckDB has no mutual recursion, so one table holds Vf (1), Ma (2) and Va (3). `fact` is the last round's rows and
-- `recurring.fact` all rows so far: each join takes one side from the former. Joins of three go two at a time.
WITH RECURSIVE
assign AS MATERIALIZED (SELECT DISTINCT src, dst FROM edges WHERE label = 'a'),
deref AS MATERIALIZED (SELECT DISTINCT src, dst FROM edges WHERE label = 'd'),
fact(relation, x, y) AS (
    (
        SELECT 1, src, dst FROM assign
        UNION ALL
        SELECT relation, node, node
        FROM (SELECT src AS node FROM assign UNION SELECT dst FROM assign), (VALUES (1), (2)) AS tags(relation)
    )
    UNION
    (
        WITH
        vf AS MATERIALIZED (SELECT x, y FROM recurring.fact WHERE relation = 1),
        ma AS MATERIALIZED (SELECT x, y FROM recurring.fact WHERE relation = 2),
        new_vf AS MATERIALIZED (SELECT x, y FROM fact WHERE relation = 1),
        new_ma AS MATERIALIZED (SELECT x, y FROM fact WHERE relation = 2),
        ma_vf AS (SELECT DISTINCT ma.x, vf.y FROM ma JOIN vf ON vf.x = ma.y),
        new_ma_vf AS (
            SELECT new_ma.x, vf.y FROM new_ma JOIN vf ON vf.x = new_ma.y
            UNION
            SELECT ma.x, new_vf.y FROM ma JOIN new_vf ON new_vf.x = ma.y
        )
        SELECT 1, assign.src, new_ma.y FROM assign JOIN new_ma ON new_ma.x = assign.dst
        UNION ALL
        SELECT 1, new_vf.x, vf.y FROM new_vf JOIN vf ON vf.x = new_vf.y
        UNION ALL
        SELECT 1, vf.x, new_vf.y FROM vf JOIN new_vf ON new_vf.x = vf.y
        UNION ALL
        SELECT 2, a.dst, b.dst FROM fact JOIN deref a ON a.src = fact.x JOIN deref b ON b.src = fact.y
        WHERE fact.relation = 3
        UNION ALL
        -- The two rules for Va share their first atom.
        SELECT 3, new_vf.y, other.y FROM new_vf JOIN (FROM vf UNION FROM ma_vf) other ON other.x = new_vf.x
        UNION ALL
        SELECT 3, vf.y, other.y FROM vf JOIN (FROM new_vf UNION FROM new_ma_vf) other ON other.x = vf.x
    )
)
SELECT relation, x, y FROM fact
