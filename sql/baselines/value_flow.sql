-- One table holds the flows (1) and the matched calls that they give rise to (2). A flow is extended by one step or one
-- such call at a time, which is far cheaper than joining flows to flows.
WITH RECURSIVE
step AS MATERIALIZED (SELECT src, dst FROM edges WHERE label = 'a'),
calls AS MATERIALIZED (SELECT src, dst, idx FROM edges WHERE label = 'call_i'),
returns AS MATERIALIZED (SELECT src, dst, idx FROM edges WHERE label = 'ret_i'),
fact(relation, x, y) AS (
    SELECT 1, node, node FROM (SELECT src AS node FROM edges UNION SELECT dst FROM edges)
    UNION
    (
        WITH
        new_flow AS MATERIALIZED (SELECT x, y FROM fact WHERE relation = 1),
        matched AS (SELECT x, y FROM recurring.fact WHERE relation = 2)
        SELECT 1, new_flow.x, next.dst FROM new_flow JOIN (FROM step UNION ALL FROM matched) next ON next.src = new_flow.y
        UNION ALL
        SELECT 1, flow.x, fact.y FROM recurring.fact flow JOIN fact ON fact.x = flow.y
        WHERE flow.relation = 1 AND fact.relation = 2
        UNION ALL
        SELECT 2, calls.src, returns.dst
        FROM new_flow JOIN calls ON calls.dst = new_flow.x JOIN returns ON returns.src = new_flow.y AND returns.idx = calls.idx
    )
)
SELECT x, y FROM fact WHERE relation = 1
