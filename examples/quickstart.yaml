# Two storage nodes of three MySQL servers each, behind the Service "shop".
# The admin account is in the Secret "shop-admin".
apiVersion: shardwright.dev/v1alpha1
kind: SQLCluster
metadata:
  name: shop
spec:
  image: mysql:8.4.2
  metadataStore:
    shared: true # on storage node 0, which saves three pods
  storage:
    nodes: 2 # kubectl scale sqlcluster shop --replicas 3
    members: 3
    volume:
      size: 2Gi
