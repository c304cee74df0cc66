create table t(a, b);
with recursive c(x) as (select 1 union all select x + 1 from c where x < 1500000)
insert into t select x, hex(randomblob(8)) from c;
create index by_b on t(b);
select count(distinct substr(b, 1, 5)) from t;
select sum(length(a || b)) from t;
