module github.com/shardwright/shardwright

go 1.26.0
