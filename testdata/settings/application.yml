server:
  port: ${PORT_THAT_IS_NOT_SET}
feign.hystrix.enabled: true

hystrix:
  command:
    default: # 默认值
      execution.isolation.thread.timeoutInMilliseconds: 2000
      circuit-breaker:
        request-volume-threshold: 10
    "UserClient#get(String,Integer)":
      threadPoolKeyOverride: users
      execution:
        isolation:
          thread:
            timeoutInMilliseconds: ${USER_TIMEOUT:300}
  threadpool:
    users:
      coreSize: 5
      maxQueueSize: 5
      queueSizeRejectionThreshold: 3
