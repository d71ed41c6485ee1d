variable "bootstrap" {
  type = string
}

variable "workers" {
  type = number
}

provider "aws" {}

resource "aws_mskconnect_custom_plugin" "file" {
  name         = "file"
  content_type = "JAR"
  location {
    s3 {
      bucket_arn = "arn:aws:s3:::msk-plugins"
      file_key   = "file.jar"
    }
  }
}

resource "aws_mskconnect_worker_configuration" "json" {
  name                    = "json"
  properties_file_content = <<-END
    # Keys stay text.
    key.converter=org.apache.kafka.connect.storage.StringConverter
    value.converter = org.apache.kafka.connect.json.JsonConverter
  END
}

resource "aws_mskconnect_connector" "lines" {
  name                       = "lines"
  description                = "Copies a file"
  kafkaconnect_version       = "3.7.x"
  service_execution_role_arn = "arn:aws:iam::123456789012:role/msk-connect"
  tags                       = { team = "checkout" }

  connector_configuration = {
    "connector.class" = "org.apache.kafka.connect.file.FileStreamSourceConnector"
    "tasks.max"       = var.workers
    "topic"           = "events"
  }

  capacity {
    autoscaling {
      min_worker_count = 1
      max_worker_count = var.workers
      scale_in_policy { cpu_utilization_percentage = 30 }
      scale_out_policy { cpu_utilization_percentage = 70 }
    }
  }

  kafka_cluster {
    apache_kafka_cluster {
      bootstrap_servers = var.bootstrap
      vpc {
        subnets         = ["subnet-a", "subnet-b"]
        security_groups = ["sg-a"]
      }
    }
  }
  kafka_cluster_client_authentication { authentication_type = "IAM" }
  kafka_cluster_encryption_in_transit { encryption_type = "TLS" }

  plugin {
    custom_plugin {
      arn      = aws_mskconnect_custom_plugin.file.arn
      revision = aws_mskconnect_custom_plugin.file.latest_revision
    }
  }

  worker_configuration {
    arn      = aws_mskconnect_worker_configuration.json.arn
    revision = aws_mskconnect_worker_configuration.json.latest_revision
  }

  log_delivery {
    worker_log_delivery {
      cloudwatch_logs {
        enabled   = true
        log_group = "lines"
      }
    }
  }
}
